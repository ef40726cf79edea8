"""Rows in delimited text, and the rules for cells that spreadsheets share."""

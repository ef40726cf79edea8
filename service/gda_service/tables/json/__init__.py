"""Rows in JSON and NDJSON."""

"""Rows in Parquet, Arrow, Excel and tensors."""

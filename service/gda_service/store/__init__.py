"""Durable versions, aliases and recorded replies, on SQLite, in memory or on PostgreSQL."""

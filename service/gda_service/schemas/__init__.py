"""The published contract: options, documents and replies, as Pydantic models."""

"""The service's OpenAPI document, and each model's own."""

"""What each route computes.

These are plain functions of plain values, with no access to the store or to HTTP, so the same one
runs on the event loop, in a thread or in a helper process, as its size demands.
"""

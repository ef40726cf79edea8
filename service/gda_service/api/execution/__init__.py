"""Where work runs, and how it is queued, admitted and stopped."""

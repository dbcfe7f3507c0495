"""The processes that a launched program starts, and their debug sessions."""

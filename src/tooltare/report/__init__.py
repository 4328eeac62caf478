"""Terminal and HTML views of bills and of recorded use."""

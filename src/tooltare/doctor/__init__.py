"""Find waste, price it, fix it and measure the fix. One file per check."""

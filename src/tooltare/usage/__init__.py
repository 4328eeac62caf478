"""What was really used, from transcripts, recordings and the gateway's log."""

"""What was really used: sessions from transcripts, recordings and the gateway's log, each call counted once."""

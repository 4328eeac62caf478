"""The sample servers, and the tour that runs on them."""

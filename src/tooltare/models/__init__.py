"""One module per model API: a request as a neutral Prompt, and how its provider renders tools."""

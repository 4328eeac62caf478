"""The server side of Streamable HTTP, for both eras on one endpoint."""

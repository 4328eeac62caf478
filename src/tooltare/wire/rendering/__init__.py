"""How each family of models turns a prompt into the text that it is billed for."""

"""Run a model's script in WebAssembly, with the gate as its only way out."""

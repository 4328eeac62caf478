"""One module for each section, with `async def run(bench) -> Figures`."""

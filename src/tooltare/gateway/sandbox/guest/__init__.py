"""The code that runs inside the WebAssembly interpreter, around a script.

It may use only the standard library and its siblings. A script can tamper with all of it, so no permission or limit
rests here, and the gateway checks whatever it says.
"""

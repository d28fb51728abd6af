"""The vector code, written once and built for each instruction set and precision."""

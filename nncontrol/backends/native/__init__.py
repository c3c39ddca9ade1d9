"""Graphs as vectorised machine code, through LLVM."""

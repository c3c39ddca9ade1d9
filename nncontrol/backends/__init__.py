"""A graph printed as something that runs: machine code, or a CasADi function."""

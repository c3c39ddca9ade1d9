"""How well a model does on records that it has not seen."""

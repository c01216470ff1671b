"""A model as nodes that name operators' specs, planned for a runtime and executed. It knows no file format."""

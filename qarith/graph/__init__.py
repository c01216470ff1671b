"""Models, whatever file they come from: their structure, their planning for a runtime, and the one executor."""

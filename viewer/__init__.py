"""All that a person or a CI job sees."""

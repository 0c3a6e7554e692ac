"""From a job to SQL text. Nothing here asks for a dialect by name: see dialect.py."""

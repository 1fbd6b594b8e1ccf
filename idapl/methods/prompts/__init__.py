"""Methods that learn prompts and give an image one class."""

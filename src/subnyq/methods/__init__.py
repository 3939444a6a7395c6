"""The built-in kinds of stage, a folder a method. Only entry points lead here."""

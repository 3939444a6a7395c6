"""The controller that meets a user's goal for accuracy, power or samples."""

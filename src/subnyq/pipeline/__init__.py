"""The one run loop: stage protocols, recipes, models, the node and the gateway."""

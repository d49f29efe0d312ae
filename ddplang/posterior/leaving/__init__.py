"""The leave-one-out terms that importance sampling alone would get wrong."""

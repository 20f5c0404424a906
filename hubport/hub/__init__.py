"""The Hugging Face Hub: the model card, and the commit that carries a model there."""

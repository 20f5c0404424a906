"""Funnel's reference: a forward pass, and Google's WordPiece."""

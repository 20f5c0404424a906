"""The built-in families, as `<framework>/<name>/`. Only `hubport.registry` imports them."""

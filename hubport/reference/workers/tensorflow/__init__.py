"""What all workers share that run TensorFlow."""

"""Running elsewhere: Vertex AI, Kubeflow and Beam's remote workers."""

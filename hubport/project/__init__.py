"""`hubport.yaml`: a project's models, and the options of each."""

from hubport.project.jobs import FILE_NAME, Job, Project

__all__ = ["FILE_NAME", "Job", "Project"]

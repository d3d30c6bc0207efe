"""The mixer in other frameworks' data pipelines. Import the module for your framework."""

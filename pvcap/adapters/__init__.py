"""The mixer in other programs' pipelines. Import the module for yours."""

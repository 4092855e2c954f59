"""The pages in a headless browser, against a real server and real agents."""

"""The report's Jinja2 templates, style sheets and script. A package so that wheels hold them."""

"""Template tags for pages with charts."""

from django import template

from dashboard.charts.plotly_js import load_plotly_bundle

register = template.Library()
register.simple_tag(load_plotly_bundle, name="get_plotly_bundle")

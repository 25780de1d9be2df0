from tests.browser import browser, browser_errors, page

__all__ = ["browser", "browser_errors", "page"]

from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

# Discovered here, so that only the web server imports the admin.
admin.autodiscover()
admin.site.site_header = admin.site.site_title = "gridex"
admin.site.index_title = "Administration"
# With the sidebar and the filters, the site list does not fit a laptop screen.
admin.site.enable_nav_sidebar = False

handler500 = "gridex_site.error_views.handle_server_error"

# The admin's login view rejects non-staff users, who need this one for read access.
login_view = LoginView.as_view(
    template_name="dashboard/login.html", extra_context={"site_header": "gridex", "title": "Log in"}
)

urlpatterns = [
    path("admin/", admin.site.urls),
    path("login/", login_view, name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("", include("dashboard.urls")),
]

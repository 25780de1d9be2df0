"""Django's user and group pages, with the handling of concurrent edits that all other pages have."""

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import UserChangeForm
from django.contrib.auth.models import Group, User

from exerciser.admin.base import GridexAdmin
from exerciser.admin.concurrent_forms import ConcurrentModelForm

admin.site.unregister([User, Group])


class UserForm(ConcurrentModelForm[User], UserChangeForm[User]):
    pass


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin[User], GridexAdmin[User]):
    form = UserForm

    class Media:
        js = ["exerciser/select-filter.js"]


@admin.register(Group)
class GroupAdmin(auth_admin.GroupAdmin, GridexAdmin[Group]):
    class Media:
        js = ["exerciser/select-filter.js"]

"""SegmentAutoField in a real project: `django_suite.py PACKAGE [DATABASE_URL]`.

It is a program, so that the install tests can run it on other versions of Python and Django.
"""

import io
import json
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

import django
from django.conf import settings

PACKAGE = sys.argv[1]
DATABASE = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
if sys.argv[2:]:
    url = urlsplit(sys.argv[2])
    backend = "postgresql" if url.scheme == "postgresql" else "mysql"
    DATABASE = {"ENGINE": f"django.db.backends.{backend}", "NAME": url.path[1:], "PORT": url.port}
    DATABASE |= {"HOST": url.hostname, "USER": url.username, "PASSWORD": url.password or ""}
    if backend == "mysql":
        import_module("pymysql").install_as_MySQLdb()

MODELS = f"""
from django.db import models
from {PACKAGE}.django import SegmentAutoField

class Base(models.Model):
    id = SegmentAutoField("order", primary_key=True)
    class Meta:
        abstract = True

class Order(Base):
    note = models.CharField(max_length=20, blank=True)
    number = models.IntegerField(null=True, blank=True, unique=True)

class Rush(Order):
    pass

class Recent(Order):
    class Meta:
        proxy = True

class Plain(models.Model):
    id = models.BigAutoField(primary_key=True)
    note = models.CharField(max_length=20, blank=True)
    number = models.IntegerField(null=True, blank=True, unique=True)

class Line(models.Model):
    id = SegmentAutoField("snowflake/default", primary_key=True)
    order = models.ForeignKey(Order, models.CASCADE)
    item = models.CharField(max_length=20)
"""

scratch = tempfile.TemporaryDirectory()
FOLDER = Path(scratch.name)
(FOLDER / "shop").mkdir()
(FOLDER / "shop" / "__init__.py").touch()
(FOLDER / "shop" / "models.py").write_text(MODELS)
sys.path.insert(0, scratch.name)
APPS = ["admin", "auth", "contenttypes", "sessions", "messages"]
PROCESSORS = ["django.template.context_processors.request"]
PROCESSORS += [f"django.contrib.{app}.context_processors.{app}" for app in ("auth", "messages")]
settings.configure(
    SECRET_KEY="test",
    USE_TZ=True,
    ROOT_URLCONF=__name__,
    DATABASES={"default": DATABASE},
    INSTALLED_APPS=["shop", *(f"django.contrib.{app}" for app in APPS)],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": PROCESSORS},
        }
    ],
    SEGMENT_SERVICE={"URLS": ["memory://"]},
)
django.setup()

# ruff: noqa: E402, PT027
from django.contrib import admin
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import IntegrityError, connection, migrations, models, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ProjectState
from django.test import TestCase, TransactionTestCase, override_settings
from django.test.runner import DiscoverRunner
from django.test.utils import CaptureQueriesContext
from django.urls import path
from shop.models import Line, Order, Plain, Recent, Rush

ours = import_module(f"{PACKAGE}.django")
no_ids = override_settings(SEGMENT_SERVICE=None)  # any draw raises


class Lines(admin.TabularInline):
    model = Line


admin.site.register(Order, inlines=[Lines])
urlpatterns = [path("admin/", admin.site.urls)]


def occupy_the_next_id():
    taken = ours.get_client().segment("order").next() + 1
    return Order.objects.create(pk=taken, note="theirs")


class Saving(TestCase):
    def test_every_way_to_insert_draws_an_id(self):
        saved = Order()
        saved.save()
        orders = [saved, Order.objects.create(), Order.objects.get_or_create(note="a")[0]]
        orders += Order.objects.bulk_create([Order(), Order()])
        orders += [Rush.objects.create(), Recent.objects.create()]
        keys = [order.pk for order in orders]
        assert keys == list(range(saved.pk, saved.pk + 7))
        assert saved.pk > 1_000_000
        assert sorted(Order.objects.values_list("pk", flat=True)) == keys

    async def test_every_async_way_too(self):
        saved = Order()
        await saved.asave()
        orders = [
            saved,
            await Order.objects.acreate(),
            *await Order.objects.abulk_create([Order()]),
        ]
        assert [order.pk for order in orders] == list(range(saved.pk, saved.pk + 3))
        assert saved.pk > 1_000_000

    def test_a_new_object_sends_one_insert_for_each_table(self):
        copy = Order.objects.create()
        copy.pk = None
        for order, tables in ((Order(), 1), (Recent(), 1), (copy, 1), (Rush(), 2)):
            with CaptureQueriesContext(connection) as queries:
                order.save()
            assert [query["sql"].split()[0] for query in queries] == ["INSERT"] * tables

    def test_a_collision_overwrites_nothing_and_a_second_save_draws_again(self):
        theirs, mine = occupy_the_next_id(), Order(note="mine")
        with self.assertRaises(IntegrityError), transaction.atomic():
            mine.save()
        assert mine.pk is None
        mine.save()
        assert dict(Order.objects.values_list("pk", "note")) == {
            theirs.pk: "theirs",
            mine.pk: "mine",
        }

    def test_nor_does_a_save_after_a_bulk_insert_that_collided(self):
        occupy_the_next_id()
        mine = Order(note="mine")
        for insert in (lambda: Order.objects.bulk_create([mine]), mine.save):
            with self.assertRaises(IntegrityError), transaction.atomic():
                insert()
        assert Order.objects.get().note == "theirs"

    def test_an_upsert_gives_each_object_what_a_big_auto_field_gives(self):
        def outcome(model, **conflict):
            model.objects.all().delete()
            model.objects.create(number=1)
            given = [model(number=1, note="new"), model(number=2), model(pk=-5, number=3)]
            model.objects.bulk_create(given, batch_size=1, **conflict)
            keys = dict(model.objects.values_list("number", "pk"))
            found = [each.pk and each.pk == keys[each.number] for each in given]
            assert False not in found
            return found, sorted(model.objects.values_list("number", "note"))

        updating = {"update_conflicts": True, "update_fields": ["note"]}
        if connection.features.supports_update_conflicts_with_target:
            updating["unique_fields"] = ["number"]
        for conflict in (updating, {"ignore_conflicts": True}):
            assert outcome(Order, **conflict) == outcome(Plain, **conflict)

    def test_it_says_why_it_cannot_be_the_default_auto_field(self):
        with self.assertRaisesRegex(ImproperlyConfigured, "each table names its own tag"):
            ours.SegmentAutoField(verbose_name="ID", primary_key=True, auto_created=True)

    def test_a_saved_object_is_updated(self):
        for order in (Order.objects.create(), *Order.objects.bulk_create([Order()])):
            order.note = "changed"
            order.save()
        assert [order.note for order in Order.objects.all()] == ["changed"] * 2

    @no_ids
    def test_unsaved_objects_and_explicit_keys_need_no_id(self):
        assert Order().pk is None
        Order().full_clean()
        Order(pk=7, note="old").save()
        Order(pk=7, note="new").save()
        Order.objects.bulk_create([Order(pk=8)])
        assert dict(Order.objects.values_list("pk", "note")) == {7: "new", 8: ""}
        for options in ({"force_update": True}, {"update_fields": ["note"]}):
            with self.assertRaisesRegex(ValueError, "no primary key"), transaction.atomic():
                Order().save(**options)

    def test_foreign_keys(self):
        line = Line(order=Order())
        with self.assertRaisesRegex(ValueError, "unsaved related object"):
            line.save()
        line.order.save()
        line.save()
        assert Line.objects.get(order=line.order).pk == line.pk > 2**53
        assert Line._meta.get_field("order").db_type(connection) == "bigint"

    def test_fixtures_load_twice_and_leave_room_for_new_rows(self):
        fixture = FOLDER / "orders.json"
        fixture.write_text(json.dumps([{"model": "shop.order", "pk": 1, "fields": {}}]))
        with no_ids:
            for _ in range(2):
                call_command("loaddata", fixture, verbosity=0)
        assert Order.objects.create().pk > 1_000_000
        assert Order.objects.count() == 2

    def test_the_admin_draws_only_when_it_saves(self):
        self.client.force_login(User.objects.create_superuser("root"))
        with no_ids:
            assert self.client.get("/admin/shop/order/add/").status_code == 200
        form = {"line_set-TOTAL_FORMS": 1, "line_set-INITIAL_FORMS": 0, "line_set-0-item": "tea"}
        assert self.client.post("/admin/shop/order/add/", form).status_code == 302
        line = Line.objects.get()
        assert line.order_id > 1_000_000
        form |= {"line_set-INITIAL_FORMS": 1, "line_set-0-id": line.pk, "line_set-0-item": "jam"}
        self.client.post(f"/admin/shop/order/{line.order_id}/change/", form)
        assert list(Line.objects.values_list("pk", "item")) == [(line.pk, "jam")]

    def test_wrong_settings_name_their_cause(self):
        for given, cause in (
            (None, "Set SEGMENT_SERVICE"),
            ({"URL": "memory://"}, "no option 'URL'"),
            ({"URLS": []}, "No URL"),
            ({"URLS": ["memory://"], "TIMEOUT": "5"}, "timeout must be"),
        ):
            with (
                override_settings(SEGMENT_SERVICE=given),
                self.assertRaisesRegex(ImproperlyConfigured, cause),
            ):
                ours.get_client()
        with override_settings(SEGMENT_SERVICE={"URLS": "memory://?start=50", "TOKEN": None}):
            assert Order.objects.create().pk == 50

    def test_a_key_that_gives_no_integers_fails_the_system_check(self):
        field = Order._meta.pk
        assert field.check() == []
        try:
            for field.key in ("uuid/7", "", None):
                assert [problem.id for problem in field.check()] == ["segment_service.E001"]
        finally:
            field.key = "order"


class Migrating(TransactionTestCase):
    @no_ids
    def test_makemigrations_finds_nothing_the_second_time(self):
        call_command("makemigrations", "--check", "--dry-run", stdout=io.StringIO())

    def test_a_data_migration_draws_ids_too(self):
        historical = MigrationLoader(connection).project_state().apps.get_model("shop", "Order")
        assert historical.objects.create().pk > 1_000_000

    def statements_to_change(self, old, new):
        state = ProjectState()
        reference = models.ForeignKey("old.Old", models.CASCADE)
        fields = [("id", models.BigAutoField(primary_key=True)), ("old", reference)]
        creation = migrations.Migration("create", "old")
        creation.operations = [
            migrations.CreateModel("Old", [("id", old)]),
            migrations.CreateModel("Child", fields),
        ]
        with connection.schema_editor() as editor:  # MySQL reads the real tables' constraints
            state = creation.apply(state, editor)
        migration = migrations.Migration("change", "old")
        migration.operations = [migrations.AlterField("Old", "id", new)]
        with connection.schema_editor(collect_sql=True) as editor:
            migration.apply(state, editor, collect_sql=True)
        with connection.schema_editor() as cleaner:
            creation.unapply(ProjectState(), cleaner)
        return [each for each in editor.collected_sql if not each.startswith("--")]

    def test_changing_to_it_and_back_runs_no_sql(self):
        field = ours.SegmentAutoField("order", primary_key=True, serialize=False)
        for options in ({}, {"auto_created": True, "verbose_name": "ID"}):
            plain = models.BigAutoField(primary_key=True, serialize=False, **options)
            assert self.statements_to_change(plain, field) == []
            assert self.statements_to_change(field, plain) == []

    def test_a_narrower_key_is_widened(self):
        field = ours.SegmentAutoField("order", primary_key=True)
        assert self.statements_to_change(models.AutoField(primary_key=True), field)


os.chdir(FOLDER)
with no_ids:
    call_command("makemigrations", "shop", verbosity=0)
failures = DiscoverRunner(verbosity=0, interactive=False).run_tests([__name__])
os.chdir(FOLDER.parent)
scratch.cleanup()
sys.exit(bool(failures))

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
import exerciser.models.alerts
import exerciser.models.pools
import exerciser.models.sites
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='AccessPoint',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.SlugField(unique=True)),
                ('schedd', models.CharField(blank=True, help_text='Empty for the schedd of the machine that its workers run on.', max_length=255, validators=[django.core.validators.RegexValidator('\\A[A-Za-z0-9_][A-Za-z0-9_.@:+-]*\\Z', 'Use only letters, digits and _ . @ : + -, and start with a letter or digit.')])),
                ('folder_id', models.CharField(blank=True, editable=False, max_length=32)),
                ('seen_at', models.BigIntegerField(default=0, editable=False)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='AlertTarget',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100, unique=True, validators=[exerciser.models.sites.validate_one_line])),
                ('address', models.CharField(help_text='An Apprise URL, such as mailtos://USER:PASSWORD@example.org or json://host/path.', max_length=2000, validators=[exerciser.models.sites.validate_one_line, exerciser.models.alerts.validate_address])),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Heartbeat',
            fields=[
                ('name', models.TextField(primary_key=True, serialize=False)),
                ('at', models.BigIntegerField()),
                ('error', models.TextField(blank=True)),
                ('failing_since', models.BigIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='Installation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('tag', models.UUIDField(default=uuid.uuid4)),
            ],
        ),
        migrations.CreateModel(
            name='Site',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(blank=True, max_length=255, validators=[exerciser.models.sites.validate_one_line])),
                ('slug', models.SlugField(editable=False, max_length=100, unique=True)),
                ('institution', models.CharField(blank=True, max_length=255, validators=[exerciser.models.sites.validate_one_line])),
                ('description', models.TextField(blank=True, max_length=5000)),
                ('archived', models.BooleanField(default=False, help_text='Keep its history, but stop testing and listing it.')),
                ('simulated', models.BooleanField(default=False, editable=False)),
                ('from_trace', models.BooleanField(default=False, editable=False)),
                ('acknowledgement', models.TextField(blank=True, editable=False)),
                ('resource', models.CharField(blank=True, help_text='HOST[:PORT] for an HTCondor-CE, condor SCHEDD COLLECTOR, batch slurm|pbs|lsf|sge|condor [USER@HOST], arc URL, or pool NAME.', max_length=255)),
                ('simul', models.PositiveIntegerField(default=0, help_text='How many test jobs to keep at the site.')),
                ('paused', models.BooleanField(default=False, help_text='Remove its test jobs, but remember Simul.')),
                ('credential_file', models.CharField(blank=True, help_text='A SciToken or X.509 proxy on the access point. Empty for the one that all sites share.', max_length=255, validators=[django.core.validators.RegexValidator('\\A/[A-Za-z0-9_./@+-]+\\Z', 'Give an absolute path made of letters, digits and _ . / @ + -.')])),
                ('cpus', models.PositiveIntegerField(default=1, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(4096)], verbose_name='cores')),
                ('memory_mb', models.PositiveIntegerField(default=128, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(16777216)], verbose_name='memory (MB)')),
                ('disk_mb', models.PositiveIntegerField(default=100, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(1073741824)], verbose_name='disk (MB)')),
                ('gpus', models.PositiveIntegerField(default=0, validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(64)], verbose_name='GPUs')),
                ('queue', models.CharField(blank=True, max_length=100, validators=[django.core.validators.RegexValidator('\\A[A-Za-z0-9_][A-Za-z0-9_.@:+-]*\\Z', 'Use only letters, digits and _ . @ : + -, and start with a letter or digit.')])),
                ('account', models.CharField(blank=True, max_length=100, validators=[django.core.validators.RegexValidator('\\A[A-Za-z0-9_][A-Za-z0-9_.@:+-]*\\Z', 'Use only letters, digits and _ . @ : + -, and start with a letter or digit.')])),
                ('probe', models.CharField(blank=True, max_length=100, validators=[django.core.validators.RegexValidator('\\A[A-Za-z0-9_][A-Za-z0-9_.@:+-]*\\Z', 'Use only letters, digits and _ . @ : + -, and start with a letter or digit.')])),
                ('duration', models.PositiveIntegerField(default=600, help_text='How long a test job lasts.', validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(604800)], verbose_name='duration (s)')),
                ('rest', models.PositiveIntegerField(default=0, help_text="The pause between a job's end and its replacement.", validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(2592000)], verbose_name='rest (s)')),
                ('retry_interval', models.PositiveIntegerField(default=300, help_text='How long to wait before trying again after a failure.', validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(2592000)], verbose_name='retry interval (s)')),
                ('run_limit', models.PositiveIntegerField(default=3600, help_text='A job that runs longer is replaced.', validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(2592000)], verbose_name='run limit (s)')),
                ('wait_limit', models.PositiveIntegerField(default=86400, help_text='A job that is queued longer is replaced.', validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(2592000)], verbose_name='wait limit (s)')),
                ('access_point', models.ForeignKey(blank=True, help_text='Empty for the default one.', null=True, on_delete=django.db.models.deletion.PROTECT, related_name='sites', to='exerciser.accesspoint')),
            ],
            options={
                'ordering': [django.db.models.functions.text.Lower('name')],
                'permissions': [('describe_site', 'Can describe, categorise and pause site')],
            },
        ),
        migrations.CreateModel(
            name='Message',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.BigIntegerField(db_index=True)),
                ('text', models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name='Project',
            fields=[
                ('id', models.AutoField(primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=255, unique=True, validators=[exerciser.models.sites.validate_one_line])),
                ('organization', models.CharField(blank=True, max_length=255, validators=[exerciser.models.sites.validate_one_line])),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Alert',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('subject', models.TextField(help_text='The site or the part of gridex that this is about.')),
                ('kind', models.TextField(choices=[('failure', 'Failure'), ('success', 'Recovery')])),
                ('title', models.TextField()),
                ('body', models.TextField()),
                ('created', models.BigIntegerField(db_index=True)),
                ('awaits_recovery', models.BooleanField(db_index=True, default=False)),
                ('sent', models.BigIntegerField(db_index=True, null=True)),
                ('attempts', models.IntegerField(default=0)),
                ('next_attempt', models.BigIntegerField(default=0)),
                ('error', models.TextField(blank=True)),
                ('target', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.alerttarget')),
            ],
        ),
        migrations.CreateModel(
            name='Category',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100, validators=[exerciser.models.sites.validate_one_line])),
                ('order', models.IntegerField(default=0, help_text='Lower numbers come first. Default has 0.')),
                ('muted', models.BooleanField(default=False, help_text='Send no alerts about these sites.')),
            ],
            options={
                'verbose_name_plural': 'categories',
                'ordering': ['order', django.db.models.functions.text.Lower('name')],
                'constraints': [models.UniqueConstraint(django.db.models.functions.text.Lower('name'), name='category_name', violation_error_message='That category exists already.')],
            },
        ),
        migrations.AddField(
            model_name='alerttarget',
            name='category',
            field=models.ForeignKey(blank=True, help_text="Leave site and category empty to hear about every site, and about gridex's own faults.", null=True, on_delete=django.db.models.deletion.CASCADE, related_name='alert_targets', to='exerciser.category'),
        ),
        migrations.CreateModel(
            name='Ingest',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.TextField()),
                ('format', models.TextField()),
                ('created', models.DateTimeField(auto_now_add=True, verbose_name='read at')),
                ('contents', models.TextField(blank=True)),
                ('fingerprint', models.TextField(blank=True, help_text='Of a snapshot, to know it when it comes again.')),
            ],
            options={
                'ordering': ['-pk'],
                'indexes': [models.Index(fields=['fingerprint'], name='ingest_fingerprint')],
            },
        ),
        migrations.CreateModel(
            name='LoggedJobs',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('source', models.BigIntegerField()),
                ('block', models.BigIntegerField(help_text='Shared by neighbouring ids.')),
                ('bucket', models.BigIntegerField(help_text='Shared by those submitted together.')),
                ('low', models.BigIntegerField(help_text='The first id, as one number.')),
                ('high', models.BigIntegerField()),
                ('jobs', models.BinaryField()),
            ],
            options={
                'indexes': [models.Index(fields=['source', 'block'], name='logged_jobs_block'), models.Index(fields=['bucket', 'high', 'low'], name='logged_jobs_bucket')],
            },
        ),
        migrations.CreateModel(
            name='MatchResult',
            fields=[
                ('site', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='match_result', serialize=False, to='exerciser.site')),
                ('time', models.BigIntegerField()),
                ('verdict', models.CharField(choices=[('no_eps', 'No EPs'), ('no_match', 'No slot matches'), ('draining', 'Its slots take no new jobs'), ('full', 'Full'), ('free', 'Slots are free')], max_length=10)),
                ('evidence', models.TextField()),
                ('remedy', models.TextField()),
                ('analysis', models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name='Outage',
            fields=[
                ('site', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='exerciser.site')),
                ('changed', models.BigIntegerField(help_text='When it last counted as a problem, or ended.')),
                ('is_over', models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name='ProbeRequest',
            fields=[
                ('site', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='exerciser.site')),
                ('test_id', models.CharField(max_length=64)),
                ('expires_at', models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name='SiteHealth',
            fields=[
                ('site', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='exerciser.site')),
                ('state', models.TextField()),
                ('cause', models.TextField()),
                ('evidence', models.TextField(blank=True)),
                ('remedy', models.TextField(blank=True)),
                ('since', models.BigIntegerField()),
                ('window_start', models.BigIntegerField(help_text='Empty while nothing counts against the site.', null=True)),
                ('waited', models.BigIntegerField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name='site',
            name='category',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='sites', to='exerciser.category'),
        ),
        migrations.CreateModel(
            name='LoggedSite',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('source', models.BigIntegerField(db_index=True)),
                ('name', models.TextField(blank=True)),
                ('site', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='LoggedSignals',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('source', models.BigIntegerField(db_index=True)),
                ('first', models.BigIntegerField()),
                ('last', models.BigIntegerField()),
                ('ups', models.BinaryField(null=True)),
                ('counts', models.BooleanField(default=False, help_text='Whether this is the start of an outage.')),
                ('site', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='Job',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('test_id', models.CharField(max_length=64)),
                ('cluster', models.IntegerField()),
                ('proc', models.IntegerField()),
                ('submitted', models.BigIntegerField()),
                ('received', models.BigIntegerField(null=True)),
                ('started', models.BigIntegerField(help_text='Its first start.', null=True)),
                ('running_since', models.BigIntegerField(null=True)),
                ('ended', models.BigIntegerField(help_text='When it left the queue.', null=True)),
                ('outcome', models.CharField(choices=[('queued', 'Queued'), ('running', 'Running'), ('held', 'Held'), ('done', 'Done'), ('failed', 'Failed'), ('removed', 'Removed')], default='queued', max_length=10)),
                ('message', models.TextField(blank=True, help_text='Its last problem, as visitors may see it.')),
                ('worker', models.TextField(blank=True)),
                ('output', models.TextField(blank=True)),
                ('events', models.JSONField(default=list)),
                ('access_point', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='jobs', to='exerciser.accesspoint')),
                ('site', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='jobs', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='IngestSite',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('discovered', models.BooleanField(help_text='The site exists only because a file named it.')),
                ('ingest', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='site_links', to='exerciser.ingest')),
                ('site', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='ingest_links', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='EditorLimit',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('user', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='editor_limit', to=settings.AUTH_USER_MODEL)),
                ('sites', models.ManyToManyField(blank=True, help_text='The only sites that this user may edit and see raw errors of.', related_name='editor_limits', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='Downtime',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('start', models.DateTimeField()),
                ('end', models.DateTimeField(db_index=True)),
                ('reason', models.CharField(blank=True, help_text='Visitors can read this.', max_length=200, validators=[exerciser.models.sites.validate_one_line])),
                ('site', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='downtimes', to='exerciser.site')),
            ],
            options={
                'ordering': ['-start'],
            },
        ),
        migrations.CreateModel(
            name='Alias',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='A glidein resource name or a whole grid resource string.', max_length=255, validators=[exerciser.models.sites.validate_one_line])),
                ('site', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='aliases', to='exerciser.site')),
            ],
            options={
                'verbose_name_plural': 'aliases',
            },
        ),
        migrations.AddField(
            model_name='alerttarget',
            name='site',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='alert_targets', to='exerciser.site'),
        ),
        migrations.CreateModel(
            name='Pool',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('collector', models.CharField(help_text='HOST or HOST:PORT. The collector of an HTCondor-CE is on port 9619.', max_length=200, validators=[exerciser.models.pools.validate_collector])),
                ('name', models.CharField(blank=True, help_text="Slots that name no site go to a site of this name. Empty for the collector's address.", max_length=200, validators=[exerciser.models.sites.validate_one_line])),
                ('site_attribute', models.CharField(blank=True, help_text="The attribute that names a slot's site. Empty for GLIDEIN_ResourceName, then GLIDEIN_Site.", max_length=100, validators=[django.core.validators.RegexValidator('\\A[A-Za-z_][A-Za-z0-9_]*\\Z', 'Give the name of a slot attribute.')])),
                ('interval', models.PositiveIntegerField(default=60, validators=[exerciser.models.pools.validate_interval], verbose_name='interval (s)')),
                ('due', models.BigIntegerField(default=0, editable=False)),
                ('attempted', models.BigIntegerField(editable=False, null=True)),
                ('error', models.TextField(blank=True, editable=False)),
                ('site', models.ForeignKey(blank=True, help_text="Only for a site's own CE collector: all its slots then count for that site.", null=True, on_delete=django.db.models.deletion.CASCADE, related_name='pools', to='exerciser.site')),
            ],
            options={
                'ordering': [django.db.models.functions.text.Lower('name')],
            },
        ),
        migrations.CreateModel(
            name='Answer',
            fields=[
                ('source', models.TextField(primary_key=True, serialize=False)),
                ('time', models.BigIntegerField()),
                ('until', models.BigIntegerField()),
                ('collector_started', models.BigIntegerField(null=True)),
                ('eps', models.IntegerField(default=0)),
                ('platforms', models.JSONField(default=list)),
                ('site_ids', models.JSONField(default=list)),
                ('free', models.BinaryField()),
                ('reported', models.BinaryField()),
                ('counted', models.BinaryField()),
                ('ingest', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.ingest')),
                ('pool', models.OneToOneField(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='answer', to='exerciser.pool')),
            ],
        ),
        migrations.CreateModel(
            name='Problem',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('source', models.BigIntegerField(default=0, help_text='The id of an ingest, unless it is live.')),
                ('time', models.BigIntegerField()),
                ('kind', models.CharField(max_length=10)),
                ('message', models.TextField(help_text='As visitors may see it.')),
                ('raw', models.TextField()),
                ('hold_code', models.BigIntegerField(null=True)),
                ('job', models.ForeignKey(db_constraint=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='problems', to='exerciser.job')),
                ('site', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='problems', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='StateChange',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('state', models.TextField()),
                ('cause', models.TextField()),
                ('evidence', models.TextField(blank=True)),
                ('since', models.BigIntegerField()),
                ('until', models.BigIntegerField(null=True)),
                ('site', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='Tally',
            fields=[
                ('pk', models.CompositePrimaryKey('site', 'width', 'start', 'message', 'source', blank=True, editable=False, primary_key=True, serialize=False)),
                ('start', models.BigIntegerField()),
                ('message', models.BigIntegerField(help_text='The digest of a message, or 0.')),
                ('source', models.BigIntegerField(help_text='The id of an ingest, unless it is live.')),
                ('moment', models.BigIntegerField(help_text='The times of starts less the times of stops.')),
                ('width', models.IntegerField()),
                ('submitted', models.IntegerField()),
                ('received', models.IntegerField()),
                ('done', models.IntegerField()),
                ('errors', models.IntegerField()),
                ('running', models.IntegerField(help_text='Starts less stops.')),
                ('detail', models.BinaryField(help_text='Its marks, if it is the narrowest row and is not pruned.', null=True)),
                ('site', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='Trace',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('family', models.BigIntegerField(help_text='Equal for files that share jobs. They are counted together.')),
                ('marks', models.SmallIntegerField(help_text='A bit for each kind of job that the file lists.')),
                ('offset', models.BigIntegerField(help_text='What makes Unix times of its times.')),
                ('allocated', models.IntegerField(null=True)),
                ('projects', models.JSONField(help_text='Their names, in the order in which its jobs number them.')),
                ('category', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='traces', to='exerciser.category')),
                ('ingest', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='trace', to='exerciser.ingest')),
            ],
        ),
        migrations.CreateModel(
            name='TraceBatch',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('first_submit', models.BigIntegerField()),
                ('last_submit', models.BigIntegerField()),
                ('fingerprints', models.BinaryField()),
                ('jobs', models.BinaryField()),
                ('trace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='batches', to='exerciser.trace')),
            ],
        ),
        migrations.CreateModel(
            name='TraceCluster',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.TextField()),
                ('numbers', models.JSONField(help_text='The numbers by which jobs refer to it.')),
                ('site', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='trace_clusters', to='exerciser.site')),
                ('trace', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='clusters', to='exerciser.trace')),
            ],
        ),
        migrations.CreateModel(
            name='TraceCount',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('jobs', models.BigIntegerField()),
                ('reservations', models.BigIntegerField(null=True)),
                ('interactive', models.BigIntegerField(null=True)),
                ('coallocated', models.BigIntegerField(null=True)),
                ('waits', models.JSONField(help_text='Pairs of a rounded queue wait and its number of jobs.')),
                ('wait_seconds', models.BigIntegerField()),
                ('ingest', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.ingest')),
                ('site', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='Track',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.TextField(choices=[('live', 'Live'), ('snapshots', 'Snapshots'), ('trace', 'Trace')])),
                ('since', models.BigIntegerField()),
                ('until', models.BigIntegerField()),
                ('sampled_since', models.BigIntegerField()),
                ('rolled_until', models.BigIntegerField()),
                ('longest_hold', models.IntegerField()),
                ('has_gpus', models.BooleanField()),
                ('zone', models.TextField(help_text='The time zone in which its days are cut.')),
                ('ingest', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.ingest')),
                ('site', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='tracks', to='exerciser.site')),
            ],
        ),
        migrations.CreateModel(
            name='Sample',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('time', models.BigIntegerField()),
                ('until', models.BigIntegerField()),
                ('outcome', models.SmallIntegerField(choices=[(0, 'Failed'), (1, 'Absent'), (2, 'Measured')])),
                ('source', models.TextField()),
                ('amounts', models.BinaryField()),
                ('projects', models.BinaryField()),
                ('ingest', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.ingest')),
                ('track', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='samples', to='exerciser.track')),
            ],
        ),
        migrations.CreateModel(
            name='Day',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('start', models.BigIntegerField()),
                ('trend', models.BinaryField()),
                ('total', models.BinaryField()),
                ('projects', models.BinaryField()),
                ('hours', models.BinaryField()),
                ('quarters', models.BinaryField()),
                ('project_quarters', models.BinaryField(help_text='Pruned with the samples.', null=True)),
                ('track', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='days', to='exerciser.track')),
            ],
        ),
        migrations.CreateModel(
            name='LogPosition',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('head', models.CharField(max_length=32)),
                ('offset', models.BigIntegerField(default=0)),
                ('tail', models.CharField(blank=True, max_length=32)),
                ('access_point', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.accesspoint')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('access_point', 'head'), name='log_position_head')],
            },
        ),
        migrations.CreateModel(
            name='SiteQueue',
            fields=[
                ('site', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='queue_state', serialize=False, to='exerciser.site')),
                ('idle', models.IntegerField(default=0)),
                ('running', models.IntegerField(default=0)),
                ('held', models.IntegerField(default=0)),
                ('removing', models.IntegerField(default=0)),
                ('oldest_idle_at', models.BigIntegerField(null=True)),
                ('down_since', models.BigIntegerField(null=True)),
                ('hold_reason', models.TextField(blank=True)),
                ('holding_back', models.BooleanField(default=False)),
                ('credential_fault', models.TextField(blank=True)),
                ('submit_error', models.TextField(blank=True)),
                ('submit_failed_at', models.BigIntegerField(default=0)),
                ('recipe', models.CharField(blank=True, max_length=32)),
                ('fresh_start', models.BigIntegerField(default=0)),
                ('access_point', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='exerciser.accesspoint')),
            ],
        ),
        migrations.AddConstraint(
            model_name='site',
            constraint=models.UniqueConstraint(django.db.models.functions.text.Lower('name'), name='site_name', violation_error_message='A site of that name exists already.'),
        ),
        migrations.AddIndex(
            model_name='loggedsignals',
            index=models.Index(fields=['site', 'last'], name='logged_signals_site'),
        ),
        migrations.AddIndex(
            model_name='loggedsignals',
            index=models.Index(condition=models.Q(('ups', None)), fields=['site', 'last'], name='logged_signals_down'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['site', '-submitted', '-id'], name='job_submitted'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['site', 'outcome', '-submitted', '-id'], name='job_outcome'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['site', 'worker', '-submitted', '-id'], name='job_worker'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['site', 'ended'], name='job_ended'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['ended'], name='job_ended_anywhere'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['cluster', 'proc'], name='job_queue_id'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(condition=models.Q(('ended', None)), fields=['access_point'], name='job_open'),
        ),
        migrations.AddConstraint(
            model_name='job',
            constraint=models.UniqueConstraint(fields=('test_id',), name='job_test_id'),
        ),
        migrations.AddConstraint(
            model_name='alias',
            constraint=models.UniqueConstraint(django.db.models.functions.text.Lower('name'), name='alias_name'),
        ),
        migrations.AddConstraint(
            model_name='alerttarget',
            constraint=models.CheckConstraint(condition=models.Q(('site', None), ('category', None), _connector='OR'), name='alert_target_scope', violation_error_message='Choose a site or a category, not both.'),
        ),
        migrations.AddConstraint(
            model_name='pool',
            constraint=models.UniqueConstraint(django.db.models.functions.text.Lower('name'), name='pool_name', violation_error_message='A pool of that name exists already.'),
        ),
        migrations.AddConstraint(
            model_name='pool',
            constraint=models.UniqueConstraint(django.db.models.functions.text.Lower('collector'), name='pool_collector', violation_error_message='That collector is sampled already.'),
        ),
        migrations.AddIndex(
            model_name='problem',
            index=models.Index(fields=['site', 'time'], name='problem_site'),
        ),
        migrations.AddIndex(
            model_name='problem',
            index=models.Index(fields=['source', 'time'], name='problem_source'),
        ),
        migrations.AddIndex(
            model_name='statechange',
            index=models.Index(fields=['site', 'until'], name='exerciser_s_site_id_c2d8fe_idx'),
        ),
        migrations.AddIndex(
            model_name='statechange',
            index=models.Index(fields=['until'], name='exerciser_s_until_61584a_idx'),
        ),
        migrations.AddIndex(
            model_name='tally',
            index=models.Index(fields=['width', 'start', 'message'], name='tally_time'),
        ),
        migrations.AddIndex(
            model_name='tally',
            index=models.Index(condition=models.Q(('source', 0), _negated=True), fields=['source'], name='tally_source'),
        ),
        migrations.AddConstraint(
            model_name='track',
            constraint=models.UniqueConstraint(condition=models.Q(('ingest', None)), fields=('site', 'kind'), name='track_kind'),
        ),
        migrations.AddIndex(
            model_name='sample',
            index=models.Index(fields=['track', 'time'], name='sample_track'),
        ),
        migrations.AddIndex(
            model_name='sample',
            index=models.Index(condition=models.Q(('outcome__gt', 0)), fields=['track', 'time'], name='sample_good'),
        ),
        migrations.AddIndex(
            model_name='sample',
            index=models.Index(fields=['source', 'time'], name='sample_source'),
        ),
        migrations.AddIndex(
            model_name='sample',
            index=models.Index(condition=models.Q(('ingest__isnull', False)), fields=['ingest'], name='sample_ingest'),
        ),
        migrations.AddConstraint(
            model_name='day',
            constraint=models.UniqueConstraint(fields=('track', 'start'), name='day_start'),
        ),
    ]

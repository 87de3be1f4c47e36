use std::{
    fs::File,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use rustix::process::Signal;

use crate::{Process, find_program, port::Port, program::run, server_dir::ServerDir};

/// A private PostgreSQL instance with fsync on. It trusts every role; the superuser is `postgres`.
#[derive(Debug)]
pub struct Postgres {
    // Declared first, so that the server stops before its files go.
    server: Process,
    dir: ServerDir,
    port: Port,
    main: Database,
    databases_made: AtomicU32,
}

impl Postgres {
    /// Starts an instance and waits until it takes connections.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts an instance with extra settings, such as `("commit_delay", "2000")`.
    pub fn start_with(settings: &[(&str, &str)]) -> Self {
        Self::start_in(copy_of_template(), settings, None)
    }

    /// Starts an instance that refuses connections without TLS. Its URLs verify the certificate,
    /// which is for `127.0.0.1` and `localhost`, against [`ca_file`](Self::ca_file).
    pub fn start_tls() -> Self {
        let dir = copy_of_template();
        dir.issue_certificate();
        dir.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n");
        let ca_file = dir.join("ca.crt");
        let settings =
            [("ssl", "on"), ("ssl_cert_file", "../server.crt"), ("ssl_key_file", "../server.key")];
        Self::start_in(dir, &settings, Some(ca_file))
    }

    /// One instance for all tests in this binary; each calls
    /// [`create_database`](Self::create_database). It stops when the process ends.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> =
            LazyLock::new(|| Postgres::start_with(&[("max_connections", "500")]));
        &SHARED
    }

    fn start_in(dir: ServerDir, settings: &[(&str, &str)], ca_file: Option<PathBuf>) -> Self {
        let port = Port::reserve();
        let port_number = port.addr().port().to_string();
        let base = [
            ("listen_addresses", "127.0.0.1"),
            ("port", port_number.as_str()),
            ("unix_socket_directories", ""),
            ("fsync", "on"),
            // Keeps shared memory files inside the directory, where they get cleaned up.
            ("dynamic_shared_memory_type", "mmap"),
        ];
        let line =
            |(name, value): &(_, &str)| format!("{name} = '{}'\n", value.replace('\'', "''"));
        let config: String = base.iter().chain(settings).map(line).collect();
        dir.write("data/postgresql.auto.conf", &config);
        let main = Database { name: "postgres".to_owned(), addr: port.addr(), ca_file };
        Self { server: launch(&dir), dir, port, main, databases_made: AtomicU32::new(0) }
    }

    /// Makes an empty database, which lasts as long as the instance.
    pub fn create_database(&self) -> Database {
        let name = format!("test_{}", self.databases_made.fetch_add(1, Ordering::Relaxed));
        self.sql(&format!("CREATE DATABASE {name}"));
        Database { name, ..self.main.clone() }
    }

    /// The URL of the `postgres` database.
    pub fn url(&self) -> String {
        self.main.url()
    }

    /// That URL through a [`Proxy`](crate::Proxy) at `addr`.
    pub fn url_via(&self, addr: SocketAddr) -> String {
        self.main.url_via(addr)
    }

    /// [`Database::sql`] in the `postgres` database.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.main.sql(statements)
    }

    /// Where it listens.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// The port it listens on.
    pub fn port(&self) -> u16 {
        self.addr().port()
    }

    /// The PEM file of the authority that signed the certificate of a TLS instance.
    #[track_caller]
    pub fn ca_file(&self) -> &Path {
        self.main.ca_file.as_deref().expect("the instance was started by `start_tls`")
    }

    /// The latest lines of the server's log, since it last started.
    pub fn log(&self) -> String {
        self.server.stderr()
    }

    /// Aborts all server processes with no checkpoint. The next start has to replay the log.
    pub fn crash(&mut self) {
        self.server.kill();
    }

    /// Ends all connections, and stops after a checkpoint.
    pub fn stop(&mut self) {
        self.server.signal(Signal::INT);
        self.server.wait();
    }

    /// Makes every write to a file fail, until the next [`restart`](Self::restart). As on a full
    /// disk, the server panics when it cannot write its log, and then cannot recover. Linux only.
    pub fn refuse_writes(&self) {
        // Run as the server's own user, since root in a container may not limit another's process.
        let limit = |pid: &str| {
            let mut prlimit = self.dir.command(&find_program("prlimit"));
            prlimit.args(["--fsize=0:", "--core=0:", "--pid", pid]);
            prlimit
        };
        let pid = self.server.id().to_string();
        run(&mut limit(&pid));
        let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        for child in children.expect("Linux lists a process's children").split_whitespace() {
            // It may have ended by now.
            let _ = limit(child).output();
        }
    }

    /// Crashes the instance if it is running, starts it on the same port and files, and waits
    /// until it has recovered.
    pub fn restart(&mut self) {
        self.crash();
        self.server = launch(&self.dir);
    }
}

/// One database of a [`Postgres`] instance.
#[derive(Clone, Debug)]
pub struct Database {
    name: String,
    addr: SocketAddr,
    ca_file: Option<PathBuf>,
}

impl Database {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its instance listens.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Its URL, as the superuser. Only a TLS instance's has a query string.
    pub fn url(&self) -> String {
        self.url_via(self.addr)
    }

    /// Its URL through a [`Proxy`](crate::Proxy) or a [`PgBouncer`](crate::PgBouncer) at `addr`.
    pub fn url_via(&self, addr: SocketAddr) -> String {
        let url = format!("postgres://postgres@{addr}/{}", self.name);
        match &self.ca_file {
            Some(ca_file) => format!("{url}?sslmode=verify-full&sslrootcert={}", ca_file.display()),
            None => url,
        }
    }

    /// Runs SQL with psql and returns the rows, one a line, with `|` between the columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        psql(&self.url(), statements)
    }

    /// All that it holds, as SQL that needs no particular roles.
    #[track_caller]
    pub fn dump(&self) -> String {
        let mut pg_dump = TEMPLATE.command(&postgres_program("pg_dump"));
        let dump = run(pg_dump.args(["--no-owner", "--no-privileges", "--inserts", &self.url()]));
        // Not every psql knows `\restrict`, nor every server `transaction_timeout`.
        let unwanted = ["\\restrict ", "\\unrestrict ", "SET transaction_timeout"];
        let lines = dump.lines().filter(|line| !unwanted.iter().any(|it| line.starts_with(it)));
        lines.flat_map(|line| [line, "\n"]).collect()
    }

    /// Loads a file that holds a [`dump`](Self::dump).
    #[track_caller]
    pub fn restore(&self, file: &Path) {
        // psql may run as another user, who cannot open the file.
        let dump = File::open(file).expect("the dump can be read");
        run(psql_at(&self.url()).args(["--set=ON_ERROR_STOP=1", "--file=-"]).stdin(dump));
    }
}

#[track_caller]
pub(crate) fn psql(url: &str, statements: &str) -> String {
    run(psql_at(url).args(["--command", statements]))
}

fn psql_at(url: &str) -> Command {
    let mut psql = TEMPLATE.command(&postgres_program("psql"));
    psql.env("PGCLIENTENCODING", "UTF8").args(["--no-psqlrc", "--quiet", "-At", "--dbname", url]);
    psql
}

/// A fresh data directory under `data`. Copying it takes a fraction of initdb's time.
static TEMPLATE: LazyLock<ServerDir> = LazyLock::new(|| {
    let dir = ServerDir::new();
    let mut initdb = dir.command(&postgres_program("initdb"));
    initdb.args(["--pgdata=data", "--username=postgres", "--auth=trust", "--no-sync"]);
    run(initdb.args(["--encoding=UTF8", "--no-locale"]));
    dir
});

fn copy_of_template() -> ServerDir {
    // Looked up first so that every test, not only the first, says what is missing.
    find_program("initdb");
    let dir = ServerDir::new();
    run(dir.command(Path::new("cp")).arg("-Rp").arg(TEMPLATE.join("data")).arg("data"));
    dir
}

fn launch(dir: &ServerDir) -> Process {
    // SIGQUIT is PostgreSQL's immediate stop. After SIGKILL its other processes would linger,
    // and its System V shared memory would leak.
    let mut postgres = dir.command(&postgres_program("postgres"));
    let server = Process::spawn_killed_by(Signal::QUIT, postgres.args(["-D", "data"]));
    server.wait_for_stderr_line("ready to accept connections");
    server
}

/// Takes all programs from initdb's directory, so that their versions agree.
fn postgres_program(name: &str) -> PathBuf {
    let initdb = find_program("initdb").canonicalize().expect("initdb was just found");
    initdb.with_file_name(name)
}

//! The installed binary's main job: a request goes through it to a back end, and it has a console.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread;

use crate::Result;
use crate::shell::{command, output, program, run};

pub(super) fn try_out(binary: &Path) -> Result {
    eprintln!("==> init, serve, request, and the console");
    let matssocket = |arguments: &str| {
        let mut matssocket = program(binary);
        matssocket.args(arguments.split(' ')).current_dir(binary.with_file_name(""));
        matssocket
    };
    run(&mut matssocket("init"))?;

    let back_end = TcpListener::bind("127.0.0.1:0")?;
    let mut serve = matssocket("serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 --set");
    serve.arg(format!("services.app.url=http://{}/", back_end.local_addr()?));
    thread::spawn(move || answer_once(&back_end));
    let mut server = Running(serve.stdout(Stdio::piped()).spawn()?);
    let mut lines = BufReader::new(server.0.stdout.take().ok_or("no output")?).lines();
    let mut url = |scheme| {
        let found = |line: String| Some(line[line.find(scheme)?..].to_owned());
        lines.by_ref().map_while(io::Result::ok).find_map(found).ok_or("the server did not start")
    };
    let (socket, console) = (url("ws://")?, url("http://")?);

    let reply = output(matssocket("request App.ask --user ada --url").arg(socket))?;
    expect(&reply, "from the back end")?;
    let get = |path| output(command("curl -fsS -m 60 --noproxy *").arg(format!("{console}{path}")));
    expect(&get("")?, "console/app.js")?;
    expect(&get("console/app.js")?, "import ")
}

fn expect(text: &str, part: &str) -> Result {
    if text.contains(part) { Ok(()) } else { Err(format!("expected {part:?} in {text:?}").into()) }
}

fn answer_once(back_end: &TcpListener) -> io::Result<usize> {
    const ANSWER: &str = r#"{"payload":"from the back end"}"#;
    let mut call = BufReader::new(back_end.accept()?.0);
    call.read_line(&mut String::new())?;
    let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}", ANSWER.len());
    write!(call.get_mut(), "{head}\r\n\r\n{ANSWER}")?;
    // Closing with some of the call unread would reset the connection.
    call.read_to_end(&mut Vec::new())
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

use std::{io, net::SocketAddr, sync::Arc};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
};

use super::tripwire::{Timing, Tripwires};
use crate::PATIENCE;

/// What one link does with the bytes it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Open,
    Held,
    Stranded,
    Cut,
}

const READ_SIZE: usize = 32 << 10;

pub(super) async fn run(
    client: TcpStream,
    target: SocketAddr,
    flow: watch::Receiver<Flow>,
    tripwires: Arc<Tripwires>,
) {
    tokio::select! {
        biased;
        () = until(&flow, Flow::Cut) => {}
        // An error on either socket ends the link, which is how the other end learns of it.
        _ = relay(client, target, &flow, &tripwires) => {}
    }
}

async fn until(flow: &watch::Receiver<Flow>, wanted: Flow) {
    // A link that has been cut and forgotten never opens again.
    if flow.clone().wait_for(|flow| *flow == wanted).await.is_err() && wanted != Flow::Cut {
        std::future::pending().await
    }
}

async fn relay(
    mut client: TcpStream,
    target: SocketAddr,
    flow: &watch::Receiver<Flow>,
    tripwires: &Tripwires,
) -> io::Result<()> {
    until(flow, Flow::Open).await;
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let last_words = tokio::select! {
        tripped = forward_requests(from_client, to_server, flow, tripwires) => tripped,
        ended = forward_answers(from_server, to_client, flow) => ended.map(|()| None),
    };
    let Ok(Some(last_words)) = last_words else {
        until(flow, Flow::Open).await;
        return last_words.map(drop);
    };
    server.write_all(&last_words).await?;
    drop(client);
    // Closing with an answer unread would reset the connection, and could take the bytes along.
    server.shutdown().await?;
    tokio::time::timeout(PATIENCE, tokio::io::copy(&mut server, &mut tokio::io::sink())).await??;
    Ok(())
}

/// Returns when a tripwire fires, with the bytes that the server is still to get, if any.
async fn forward_requests(
    mut client: ReadHalf<'_>,
    mut server: WriteHalf<'_>,
    flow: &watch::Receiver<Flow>,
    tripwires: &Tripwires,
) -> io::Result<Option<Vec<u8>>> {
    // Starts with the end of earlier reads, so that a tripwire sees across their borders.
    let mut window = Vec::with_capacity(READ_SIZE);
    loop {
        let seen = window.len();
        let read = client.read_buf(&mut window).await?;
        until(flow, Flow::Open).await;
        if read == 0 {
            server.shutdown().await?;
            return std::future::pending().await;
        }
        match tripwires.fire(&window, seen) {
            Some(Timing::Before) => return Ok(None),
            Some(Timing::After) => return Ok(Some(window.split_off(seen))),
            None => server.write_all(&window[seen..]).await?,
        }
        window.drain(..window.len().saturating_sub(Tripwires::LONGEST));
    }
}

async fn forward_answers(
    mut server: ReadHalf<'_>,
    mut client: WriteHalf<'_>,
    flow: &watch::Receiver<Flow>,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(READ_SIZE);
    while server.read_buf(&mut buffer).await? > 0 {
        until(flow, Flow::Open).await;
        client.write_all(&buffer).await?;
        buffer.clear();
    }
    Ok(())
}

//! Two actors play tic-tac-toe: one in the server, and one at the far end of a WebSocket.
//!
//! ```text
//! cargo run -p matssocket-hmtp --example tic_tac_toe
//! ```

use std::error::Error;

use matssocket_hmtp::hessian::{from_value, to_value};
use matssocket_hmtp::{
    ActorError, ActorStream, AuthQuery, Broker, Client, Jid, Query, Sender, Value,
};
use matssocket_server::serving::{ServeOptions, bind, serve};
use matssocket_server::{Identity, MemoryStore, Server};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

const LINES: [[usize; 3]; 8] =
    [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename = "example.Board")]
struct Board {
    squares: [Option<char>; 9],
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "example.Move")]
struct Move {
    square: usize,
}

impl Board {
    fn free(self) -> impl Iterator<Item = usize> {
        (0..9).filter(move |square| self.squares[*square].is_none())
    }

    fn winner(self) -> Option<char> {
        let marks = LINES.iter().map(|line| line.map(|square| self.squares[square]));
        marks.filter(|[a, b, c]| a == b && b == c).find_map(|[mark, ..]| mark)
    }

    fn is_over(self) -> bool {
        self.winner().is_some() || self.free().count() == 0
    }

    fn after(mut self, square: usize) -> Self {
        self.squares[square] = Some(if self.free().count() % 2 == 1 { 'X' } else { 'O' });
        self
    }

    /// Wins if it can, and otherwise leaves the opponent no win, as near the middle as it can.
    fn careful_move(self) -> Option<usize> {
        let wins = |board: Self, square| board.after(square).winner().is_some();
        self.free().max_by_key(|&square| {
            let next = self.after(square);
            (wins(self, square), !next.free().any(|reply| wins(next, reply)), square == 4)
        })
    }

    fn first_move(self) -> Option<usize> {
        self.free().next()
    }
}

/// Each player keeps a board of its own. A move is a message, and anybody may ask for the board.
struct Player {
    sender: Sender,
    board: Board,
    choose: fn(Board) -> Option<usize>,
    finished: UnboundedSender<Board>,
}

impl Player {
    fn play(&mut self, opponent: &Jid) -> Result<(), ActorError> {
        if let Some(square) = (self.choose)(self.board).filter(|_| !self.board.is_over()) {
            println!("{} takes square {square}", self.sender.jid());
            self.board = self.board.after(square);
            self.sender.message(opponent, to_value(&Move { square })?)?;
        }
        if self.board.is_over() {
            _ = self.finished.send(self.board);
        }
        Ok(())
    }
}

impl ActorStream for Player {
    async fn message(&mut self, from: &Jid, payload: &Value) -> Result<(), ActorError> {
        let Move { square } = from_value(payload.clone())?;
        if self.board.is_over() || !self.board.free().any(|free| free == square) {
            return Err(ActorError::bad_request("that square cannot be taken"));
        }
        self.board = self.board.after(square);
        self.play(from)
    }

    async fn query_get(&mut self, query: Query) {
        query.answer(to_value(&self.board).map_err(ActorError::from));
    }
}

/// Gives the last board, as the guest has it and as the house does.
async fn play() -> Result<[Board; 2], Box<dyn Error>> {
    // Anybody may log in, as the user whom their password names.
    let server = Server::builder(async |name: String| Ok(Identity::new(name)));
    let server = server.start(MemoryStore::new()).await?;
    let broker = Broker::builder("localhost").build()?;
    let listener = bind("127.0.0.1:0").await?;
    let url = format!("ws://{}/hmtp", listener.local_addr()?);
    let door = broker.service(&server);
    tokio::spawn(serve(listener, door, ServeOptions::default(), std::future::pending()));

    let house: Jid = "house@localhost".parse()?;
    let mailbox = broker.register(house.clone())?;
    let (sender, board) = (mailbox.sender().clone(), Board::default());
    let (finished, _) = unbounded_channel();
    tokio::spawn(mailbox.serve(Player { sender, board, choose: Board::careful_move, finished }));

    let (client, mailbox) = Client::connect(&url, AuthQuery::new("ada").resource("game")).await?;
    let (sender, (finished, mut result)) = (mailbox.sender().clone(), unbounded_channel());
    let mut guest = Player { sender, board, choose: Board::first_move, finished };
    guest.play(&house)?;
    tokio::spawn(mailbox.serve(guest));

    let own = result.recv().await.ok_or("the link was lost")?;
    Ok([own, from_value(client.query_get(&house, Value::Null).await?)?])
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [board, _] = play().await?;
    for row in board.squares.chunks(3) {
        println!("{}", String::from_iter(row.iter().map(|mark| mark.unwrap_or('.'))));
    }
    println!("{}", board.winner().map_or("A draw.".into(), |mark| format!("{mark} wins.")));
    Ok(())
}

#[tokio::test]
async fn the_careful_player_wins_and_both_have_the_same_board() {
    let game = tokio::time::timeout(std::time::Duration::from_secs(60), play());
    let [guest, house] = game.await.unwrap().unwrap();
    assert_eq!(guest, house);
    assert_eq!(String::from_iter(house.squares.map(|mark| mark.unwrap_or('.'))), "XXOXO.O..");
}

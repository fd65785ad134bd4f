"""A small network for handwritten digits, whose last layer and loss are one fused call."""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastreg.torch import linear_cross_entropy

N_HIDDEN, N_EPOCHS, BATCH_SIZE = 128, 15, 256


def main() -> None:
    torch.manual_seed(0)
    images, digits = load_digits(return_X_y=True)
    parts = train_test_split((images / 16).astype("float32"), digits, random_state=0)
    X, X_test, y, y_test = map(torch.from_numpy, parts)

    body = torch.nn.Sequential(torch.nn.Linear(X.shape[1], N_HIDDEN), torch.nn.ReLU())
    head = torch.nn.Linear(N_HIDDEN, 10)
    network = torch.nn.Sequential(body, head)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)

    for epoch in range(1, N_EPOCHS + 1):
        total = 0.0
        for batch in torch.randperm(len(X)).split(BATCH_SIZE):
            # In place of cross_entropy(network(X[batch]), y[batch]).
            loss = linear_cross_entropy(
                body(X[batch]), head.weight, y[batch], linear_bias=head.bias
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(batch)
        if epoch == 1 or epoch % 5 == 0:
            print(f"epoch {epoch:2}: mean loss {total / len(X):.3f}")

    with torch.no_grad():
        accuracy = (network(X_test).argmax(1) == y_test).float().mean()
    print(f"held-out accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()

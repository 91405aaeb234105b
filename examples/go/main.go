// Asks selfrag a question with an API key and a deadline, and prints the answer as it is verified.
//
//	go generate && SELFRAG_SERVER=127.0.0.1:50051 SELFRAG_TOKEN=... go run . "What is the daily limit?"
package main

//go:generate buf generate

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	selfrag "ask/gen/selfrag/v1"
)

func main() {
	address, useTLS := strings.CutPrefix(os.Getenv("SELFRAG_SERVER"), "grpcs://")
	transport := insecure.NewCredentials()
	if useTLS {
		transport = credentials.NewTLS(nil)
	}
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(transport))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+os.Getenv("SELFRAG_TOKEN"))

	request := &selfrag.AnswerRequest{Question: strings.Join(os.Args[1:], " ")}
	stream, err := selfrag.NewGatewayServiceClient(connection).StreamAnswer(ctx, request)
	if err != nil {
		log.Fatal(err)
	}
	for {
		message, err := stream.Recv()
		if err == io.EOF {
			return
		}
		if err != nil {
			log.Fatal(err)
		}
		if segment := message.GetSegment(); segment != nil {
			fmt.Println(segment.Text)
			for _, citation := range segment.Citations {
				fmt.Printf("  %s: %s\n", citation.DocumentId, citation.Quote)
			}
		}
		if answer := message.GetAnswer(); answer != nil {
			fmt.Println(answer.Outcome, answer.RequestId)
		}
	}
}

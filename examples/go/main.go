// Indexes one file through a pagelens gateway, and prints the pages that answer a question.
//
//	search [-gateway HOST:PORT] FILE QUESTION
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "pagelens/gen/pagelens/v1"
)

func main() {
	address := flag.String("gateway", "127.0.0.1:50051", "the gateway's gRPC address")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() != 2 {
		log.Fatal("usage: search [-gateway HOST:PORT] FILE QUESTION")
	}
	path, question := flag.Arg(0), flag.Arg(1)

	// Embed and GetPage can reply with more than gRPC's default of 4 MiB. For TLS, use grpc.WithTransportCredentials.
	large := grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1 << 30))
	connection, err := grpc.Dial(*address, grpc.WithInsecure(), large)
	check(err)
	defer connection.Close()
	gateway := pb.NewGatewayServiceClient(connection)

	ctx := context.Background()
	if key := os.Getenv("PAGELENS_API_KEY"); key != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+key)
	}

	// An upload lasts as long as its pages take to embed, so it has no deadline.
	check(retry(func() error { return upload(ctx, gateway, filepath.Base(path), path) }))
	check(retry(func() error { return search(ctx, gateway, question) }))
}

// upload stores the file under the id, in place of any document that has it.
func upload(ctx context.Context, gateway pb.GatewayServiceClient, id, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	stream, err := gateway.Upload(ctx)
	if err != nil {
		return err
	}
	header := &pb.UploadHeader{
		Target: &pb.Target{Document: id},
		Size:   uint64(len(content)),
		Sha256: fmt.Sprintf("%x", sha256.Sum256(content)),
	}
	err = stream.Send(&pb.UploadRequest{Part: &pb.UploadRequest_Header{Header: header}})
	for err == nil && len(content) > 0 {
		chunk := content
		if len(chunk) > 1<<20 {
			chunk = chunk[:1<<20]
		}
		content = content[len(chunk):]
		err = stream.Send(&pb.UploadRequest{Part: &pb.UploadRequest_Chunk{Chunk: chunk}})
	}
	// io.EOF means that the gateway has answered already: it has these bytes, or refuses them. Recv says which.
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := stream.CloseSend(); err != nil {
		return err
	}
	for {
		reply, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if reply.Done != nil { // the messages before it are progress
			fmt.Printf("%s: %d pages, %d of them reused\n", id, reply.Done.Pages, reply.PagesReused)
		}
	}
}

func search(ctx context.Context, gateway pb.GatewayServiceClient, question string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	found, err := gateway.Search(ctx, &pb.SearchRequest{Query: &pb.SearchRequest_Text{Text: question}, K: 3})
	for _, hit := range found.GetHits() {
		fmt.Printf("%s  page %d  %s\n", hit.Document, hit.Page, hit.Snippet)
	}
	return err
}

// retry repeats a call, ten times at most, while the gateway says when to try again.
func retry(call func() error) error {
	for attempt := 1; ; attempt++ {
		err := call()
		advice := detail[*errdetails.RetryInfo](err)
		if advice == nil || attempt == 10 {
			return err
		}
		time.Sleep(advice.RetryDelay.AsDuration())
	}
}

// check ends the program on an error, with its reason: one of those in common.proto, such as BAD_KEY.
func check(err error) {
	if info := detail[*errdetails.ErrorInfo](err); info != nil {
		log.Fatalf("%s: %s", info.Reason, status.Convert(err).Message())
	} else if err != nil {
		log.Fatal(err)
	}
}

func detail[T any](err error) (none T) {
	for _, one := range status.Convert(err).Details() {
		if found, ok := one.(T); ok {
			return found
		}
	}
	return none
}
